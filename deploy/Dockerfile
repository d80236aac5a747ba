# From the repository's root:
#   docker buildx build -f deploy/Dockerfile --platform linux/arm64,linux/amd64 -t REGISTRY/spotlevel:0.1.0 --push .

# Cross-compiles, because the AWS SDK is far too slow to build under emulation.
FROM --platform=$BUILDPLATFORM rust:1.95-bookworm AS build
ARG BUILDARCH TARGETARCH
RUN if [ "$TARGETARCH" != "$BUILDARCH" ]; then \
      cpu=$(if [ "$TARGETARCH" = arm64 ]; then echo aarch64; else echo x86_64; fi) && \
      rustup target add "$cpu-unknown-linux-gnu" && \
      apt-get update && \
      apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH" "libc6-dev-$TARGETARCH-cross"; \
    fi
WORKDIR /src
COPY . .
# Locked, so that the two architectures take turns: each needs about 9 GiB of memory.
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,sharing=locked \
    deploy/release.sh "$TARGETARCH"

FROM gcr.io/distroless/cc-debian12:nonroot
ARG TARGETARCH
COPY --from=build /src/dist/spotlevel-linux-$TARGETARCH /usr/local/bin/spotlevel
USER 65532:65532
EXPOSE 19723
ENTRYPOINT ["/usr/local/bin/spotlevel"]
CMD ["run", "--listen", "0.0.0.0:19723"]
