ARG BASE_IMAGE=rollcast-runtime:0.1.0
FROM ${BASE_IMAGE}
COPY meeting.py ./
