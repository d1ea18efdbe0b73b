# `make images` in a clone of Rollcast builds the base image.
ARG BASE_IMAGE=localhost/rollcast-runtime:@VERSION@
FROM ${BASE_IMAGE}

USER root
COPY requirements.txt ./
RUN pip install --no-cache-dir -r requirements.txt
USER 65532:65532

COPY --chown=65532:65532 . ./
