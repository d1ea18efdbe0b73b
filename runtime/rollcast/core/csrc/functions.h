// Elementary functions, each within a few units in the last place. They have no branches, so that loops vectorize.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define FMA __builtin_fmaf
#define LN2_HIGH 0.693359375f
#define LN2_LOW -2.12194440e-4f

INLINE uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Below -86 it is 0, because some CPUs are very slow with subnormal numbers.
INLINE float core_exp(float x) {
    const float rounder = 12582912.0f;  // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
    float clamped = x > 89.0f ? 89.0f : x;
    clamped = clamped < -86.0f ? -86.0f : clamped;
    float shifted = FMA(clamped, 1.44269504f, rounder), n = shifted - rounder;
    float r = FMA(n, -LN2_LOW, FMA(n, -LN2_HIGH, clamped));
    float series = FMA(FMA(FMA(r, 1.0f / 5040, 1.0f / 720), r, 1.0f / 120), r, 1.0f / 24);
    series = FMA(FMA(FMA(FMA(series, r, 1.0f / 6), r, 0.5f), r, 1.0f), r, 1.0f);
    float result = (series + series) * float_of((bits_of(shifted) + 126) << 23);
    return x < -86.0f ? 0.0f : result;
}

// It uses log m = 2 atanh((m - 1) / (m + 1)), for the mantissa m between sqrt(1/2) and sqrt(2).
INLINE float core_log(float x) {
    float normal = x < 0x1p-126f ? x * 0x1p23f : x;
    uint32_t offset = bits_of(normal) + (0x3f800000u - 0x3f3504f3u);
    float exponent = (float)(int32_t)(offset >> 23) - (x < 0x1p-126f ? 150.0f : 127.0f);
    float m = float_of((offset & 0x007fffffu) + 0x3f3504f3u), s = (m - 1.0f) / (m + 1.0f), z = s * s;
    float series = FMA(FMA(FMA(z, 2.0f / 9, 2.0f / 7), z, 2.0f / 5), z, 2.0f / 3);
    float result = FMA(exponent, LN2_HIGH, FMA(exponent, LN2_LOW, FMA(s * z, series, s + s)));
    result = x < INFINITY ? result : x;
    return x > 0.0f ? result : x == 0.0f ? -INFINITY : NAN;
}

// This rational function was fitted for the least relative error up to 8, which is 7e-9 before rounding.
INLINE float core_tanh(float x) {
    // Positive floats are ordered like their bits. Compilers find the instruction for a minimum only with integers.
    int32_t magnitude = (int32_t)(bits_of(x) & 0x7fffffffu), nine = 0x41100000, one = 0x3f800000;
    float a = float_of((uint32_t)(magnitude < nine ? magnitude : nine)), z = a * a;
    float above = FMA(FMA(FMA(FMA(z, 1.52922901e-8f, 2.19390113e-5f), z, 3.57430684e-3f), z, 0.1344679f), z, 1.0f);
    float below = FMA(FMA(FMA(FMA(z, 8.54762789e-7f, 3.41570791e-4f), z, 2.617478e-2f), z, 0.467801183f), z, 1.0f);
    int32_t result = (int32_t)bits_of(a * above / below);
    uint32_t nan = magnitude > 0x7f800000 ? 0x7fc00000u : 0;
    return float_of((uint32_t)(result < one ? result : one) | (bits_of(x) & 0x80000000u) | nan);
}

// From a uniform draw, which is a multiple of 2^-24 below 1, to the standard normal quantile at the middle of its
// interval. The coefficients of the inverse error function are those of Giles (2010).
INLINE float core_normal_quantile(float uniform) {
    float x = FMA(uniform, 2.0f, -1.0f) + 0x1p-24f, w = -core_log((1.0f - x) * (1.0f + x));
    float c = w - 2.5f, t = __builtin_sqrtf(w) - 3.0f;
    float centre = FMA(FMA(FMA(c, 2.81022636e-8f, 3.43273939e-7f), c, -3.5233877e-6f), c, -4.39150654e-6f);
    centre = FMA(FMA(FMA(centre, c, 2.1858087e-4f), c, -1.25372503e-3f), c, -4.17768164e-3f);
    centre = FMA(FMA(centre, c, 0.246640727f), c, 1.50140941f);
    float tail = FMA(FMA(FMA(t, -2.00214257e-4f, 1.00950558e-4f), t, 1.34934322e-3f), t, -3.67342844e-3f);
    tail = FMA(FMA(FMA(tail, t, 5.73950773e-3f), t, -7.6224613e-3f), t, 9.43887047e-3f);
    tail = FMA(FMA(tail, t, 1.00167406f), t, 2.83297682f);
    return 1.41421356f * x * (w < 5.0f ? centre : tail);
}
