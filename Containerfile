# One image for all five services and the command. k8s/image/build makes the same with no daemon.
FROM mambaorg/micromamba:2 AS micromamba

FROM debian:13-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends bzip2 ca-certificates curl
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY . /source
# Further sandbox images, as in --build-arg IMAGES="data app=ghcr.io/team/app:1.4".
ARG IMAGES
RUN --mount=type=cache,target=/root/.cache/tollbox \
    /source/scripts/build && /source/k8s/image/lay-out $(for each in $IMAGES; do echo "--image=$each"; done) /image
RUN /source/scripts/install-gvisor /image/opt/tollbox/libexec

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENV PATH=/opt/tollbox/bin
CMD ["tollbox","--help"]
