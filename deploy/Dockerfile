# From the repository's root: docker build -f deploy/Dockerfile -t mongo-processor:local .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w -X main.version=$VERSION" -o /out/mongo-processor ./cmd/mongo-processor

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/mongo-processor /usr/local/bin/
# Backbeat's, so that conf/config.json and conf/locationConfig.json are found where they are mounted.
WORKDIR /usr/src/app
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/mongo-processor"]
CMD ["run"]
