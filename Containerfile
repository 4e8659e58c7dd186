# One image for all five services and the command. k8s/image/build makes the same with no daemon.
FROM mambaorg/micromamba:2 AS micromamba

FROM debian:13-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY . /source
RUN --mount=type=cache,target=/root/.cache/tollbox \
    /source/scripts/build && /source/k8s/image/lay-out /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENV PATH=/opt/tollbox/bin
CMD ["tollbox","--help"]
