FROM debian:12-slim AS build
WORKDIR /src
COPY . .
RUN scripts/package

FROM debian:12-slim
COPY --from=build /src/build/sluice_*.deb /tmp/
# The state folder is open to all, so that the container may run under any user id.
RUN apt-get update \
    && apt-get install -y --no-install-recommends /tmp/sluice_*.deb \
    && rm -rf /tmp/sluice_*.deb /var/lib/apt/lists/* \
    && chmod 1777 /var/lib/sluice
COPY deploy/image.conf /etc/sluice/sluice.conf
ENV TMPDIR=/var/lib/sluice
VOLUME /var/lib/sluice
USER 10001:10001
EXPOSE 8080
ENTRYPOINT ["sluice", "-p", "/var/lib/sluice", "-c", "/etc/sluice/sluice.conf"]
