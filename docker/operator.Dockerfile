# The operator's image. It has neither torch nor Gymnasium.
ARG BASE_IMAGE=python:3.11-slim

# A stage of its own, so that the large layer below is built again only when the dependencies change.
FROM ${BASE_IMAGE} AS requirements
COPY pyproject.toml docker/requirements.py /
RUN cd / && python requirements.py operator >requirements.txt

FROM ${BASE_IMAGE}

# For builds with no network.
ARG PIP_NO_INDEX
ARG PIP_FIND_LINKS

COPY --from=requirements /requirements.txt /src/
COPY constraints.txt /src/
RUN cd /src \
    && pip install --no-cache-dir -c constraints.txt -r requirements.txt

COPY . /src
RUN pip install --no-cache-dir --no-deps /src

ENV HOME=/tmp USER=rollcast PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["python", "-m", "rollcast_operator"]
