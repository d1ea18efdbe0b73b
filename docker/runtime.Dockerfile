# The image of learners, actors and evaluators. Build yours on it, and copy your code to the working directory.
ARG BASE_IMAGE=python:3.11-slim
# `lite` makes a small image without torch, for jobs that learn on the compiled core.
ARG EXTRA=train

# A stage of its own, so that the large layer below is built again only when the dependencies change.
FROM ${BASE_IMAGE} AS requirements
ARG EXTRA
COPY pyproject.toml docker/requirements.py /
RUN cd / && python requirements.py "${EXTRA}" s3 >requirements.txt

# The compiler stays in this stage. A build with no network is given the wheel.
FROM ${BASE_IMAGE} AS wheel
ARG PIP_NO_INDEX
ARG PIP_FIND_LINKS
RUN [ -n "${PIP_NO_INDEX}" ] || (apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev)
COPY . /src
RUN if [ -n "${PIP_NO_INDEX}" ]; then install -D -t /dist "${PIP_FIND_LINKS}"/rollcast-*.whl; \
    else pip wheel --no-deps -w /dist /src; fi

FROM ${BASE_IMAGE}

# For builds with no network.
ARG PIP_NO_INDEX
ARG PIP_FIND_LINKS
# For a GPU, name one of PyTorch's CUDA indexes.
ARG TORCH_INDEX_URL=https://download.pytorch.org/whl/cpu

COPY --from=requirements /requirements.txt /src/
COPY constraints.txt /src/
RUN cd /src \
    && if grep -q ^torch requirements.txt; then \
        pip install --no-cache-dir --index-url "${TORCH_INDEX_URL}" "$(grep ^torch== constraints.txt)"; fi \
    && pip install --no-cache-dir -c constraints.txt -r requirements.txt \
    && install -d -o 65532 /app

COPY --from=wheel /dist /src/
RUN pip install --no-cache-dir --no-deps /src/*.whl && python -c "import rollcast.core._native"

# torch asks for the user's name, which /etc/passwd lacks.
ENV HOME=/tmp USER=rollcast
# GKE mounts the GPU driver here, and leaves it to the image to find it.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=${PATH}:/usr/local/nvidia/bin
WORKDIR /app
USER 65532:65532
CMD ["rollcast", "--help"]
