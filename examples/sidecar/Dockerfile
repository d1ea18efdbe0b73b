ARG BASE_IMAGE=rollcast-runtime:0.2.0
FROM ${BASE_IMAGE}
COPY mooring.py simulator.py ./
