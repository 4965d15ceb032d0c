FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked && packaging/image-root.sh target/release/savegate /image

# The binary, the C library and the CA certificates. There is no shell.
FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["savegate"]
CMD ["--help"]
