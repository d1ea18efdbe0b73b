# An image of the previous release, for the upgrade test. The build context is that release's source, and the base is
# the current image: replacing only Rollcast saves building and loading torch a second time.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}

# For builds with no network.
ARG PIP_NO_INDEX
ARG PIP_FIND_LINKS

USER 0
COPY . /released
RUN rm -r /src && pip install --no-cache-dir --no-deps --force-reinstall /released
USER 65532:65532
