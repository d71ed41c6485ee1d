ARG BUILD_IMAGE=rust:1.95-bookworm
# The C library and the CA certificates; no shell.
ARG RUN_IMAGE=gcr.io/distroless/cc-debian12:nonroot

# This stage ends with the crates' manifests and empty sources, so it changes only when a dependency does.
FROM $BUILD_IMAGE AS manifests
COPY . /src
WORKDIR /src
RUN for crate in . sim crates/*; do \
      mkdir -p "/manifests/$crate/src" && cp "$crate/Cargo.toml" "/manifests/$crate" && : >"/manifests/$crate/src/lib.rs"; \
    done && cp Cargo.lock /manifests

FROM $BUILD_IMAGE AS build
ARG OPTIONS="--profile dist --locked --no-default-features --features ec2 --package brokerkeeper"
WORKDIR /src
COPY --from=manifests /manifests .
RUN cargo build $OPTIONS --lib
COPY . .
# The real sources may be older than the build of the empty ones.
RUN touch src/lib.rs crates/*/src/lib.rs && cargo build $OPTIONS

FROM $RUN_IMAGE
COPY --from=build /src/target/dist/brokerkeeper /brokerkeeper
USER 65532:65532
HEALTHCHECK CMD ["/brokerkeeper", "healthcheck"]
ENTRYPOINT ["/brokerkeeper"]
