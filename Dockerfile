ARG BUILD_IMAGE=rust:1.95-bookworm
# The C library and the CA certificates; no shell.
ARG RUN_IMAGE=gcr.io/distroless/cc-debian12:nonroot

FROM $BUILD_IMAGE AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --no-default-features --package brokerkeeper

FROM $RUN_IMAGE
COPY --from=build /src/target/release/brokerkeeper /brokerkeeper
USER 65532:65532
HEALTHCHECK CMD ["/brokerkeeper", "healthcheck"]
ENTRYPOINT ["/brokerkeeper"]
