"""Records a video of the episodes that `run_episodes` runs."""

from collections.abc import Generator
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from rollcast.envs.factory import EnvConfig
from rollcast.envs.replayable import ReplayableEnv
from rollcast.errors import UnfixableError

# For each file extension, its codec and the pixel format that video players expect with it.
FORMATS = {".mp4": ("libx264", "yuv420p"), ".webm": ("libvpx-vp9", "yuv420p"), ".gif": ("gif", "rgb8")}
_ATARI_FRAME_SKIP = 4


class VideoRecorder:
    """Encodes an environment's rendered frames into a video file. Pass `capture` to `run_episodes` as `on_step`."""

    def __init__(self, file: Path, env_config: EnvConfig) -> None:
        self.frames = 0
        self._file, self._env_config = file, env_config
        self._encoder: Generator[None, object, None] | None = None
        self._shape: tuple[int, ...] = ()

    def capture(self, env: ReplayableEnv) -> None:
        """Renders the environment and appends the frame. The first frame starts the encoder."""
        frame = np.asarray(env.env.render())
        if frame.ndim != 3 or frame.shape[2] not in (3, 4) or frame.shape != (self._shape or frame.shape):
            found = f"the shape {frame.shape}" if frame.ndim else "no array"
            raise UnfixableError(
                f"render() of {self._env_config} should return RGB images of one size; it gave {found}"
            )
        if frame.dtype.kind == "f" and frame.max() <= 1:
            frame = frame * 255
        # Video codecs need an even height and width.
        padding = [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)]
        pixels = np.pad(frame[..., :3].astype(np.uint8), padding, "edge")
        if self._encoder is None:
            self._shape, (codec, pixel_format) = frame.shape, FORMATS[self._file.suffix.lower()]
            rate = getattr(env.env, "metadata", {}).get("render_fps") or 30
            self._encoder = imageio_ffmpeg.write_frames(
                str(self._file.absolute()),
                pixels.shape[1::-1],
                pix_fmt_out=pixel_format,
                fps=rate / (_ATARI_FRAME_SKIP if self._env_config.atari else 1),
                codec=codec,
                macro_block_size=2,
                ffmpeg_log_level="error",
            )
            self._encoder.send(None)
        self._encoder.send(pixels.tobytes())
        self.frames += 1

    def close(self) -> None:
        """Finishes the video file."""
        if self._encoder:
            self._encoder.close()
