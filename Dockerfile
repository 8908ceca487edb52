ARG BASE_IMAGE=python:3.11.13-slim-bookworm

FROM ${BASE_IMAGE} AS build
ARG TORCH=cpu
ARG TORCH_INDEX
COPY setup.cfg pyproject.toml requirements.txt README.md LICENSE /src/
COPY containers/install.sh /src/containers/
COPY bidsapp /src/bidsapp
RUN sh /src/containers/install.sh

FROM ${BASE_IMAGE}
ARG VERSION=unreleased
ARG REVISION=unknown
LABEL org.opencontainers.image.title="neurolatent" \
      org.opencontainers.image.description="A BIDS App that finds disease-related brain networks and patient subtypes" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.revision="${REVISION}"
COPY --from=build /opt/neurolatent /opt/neurolatent
ENV PATH="/opt/neurolatent/bin:${PATH}"
ENTRYPOINT ["/opt/neurolatent/bin/neurolatent"]
CMD ["--help"]
