# The image of learners, actors and evaluators. Build yours on it, and copy your code to the working directory.
ARG BASE_IMAGE=python:3.11-slim

# A stage of its own, so that the large layer below is built again only when the dependencies change.
FROM ${BASE_IMAGE} AS requirements
COPY pyproject.toml docker/requirements.py /
RUN cd / && python requirements.py train s3 >requirements.txt

FROM ${BASE_IMAGE}

# For builds with no network.
ARG PIP_NO_INDEX
ARG PIP_FIND_LINKS
# For a GPU, name one of PyTorch's CUDA indexes.
ARG TORCH_INDEX_URL=https://download.pytorch.org/whl/cpu

COPY --from=requirements /requirements.txt /src/
COPY constraints.txt /src/
RUN cd /src \
    && pip install --no-cache-dir --index-url "${TORCH_INDEX_URL}" "$(grep ^torch== constraints.txt)" \
    && pip install --no-cache-dir -c constraints.txt -r requirements.txt \
    && install -d -o 65532 /app

COPY . /src
RUN pip install --no-cache-dir --no-deps /src

# torch asks for the user's name, which /etc/passwd lacks.
ENV HOME=/tmp USER=rollcast
# GKE mounts the GPU driver here, and leaves it to the image to find it.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=${PATH}:/usr/local/nvidia/bin
WORKDIR /app
USER 65532:65532
CMD ["rollcast", "--help"]
