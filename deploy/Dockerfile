# From the repository's root: docker build -f deploy/Dockerfile -t muster:local .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /muster ./cmd/muster

FROM scratch
COPY --from=build /muster /muster
USER 65532:65532
ENTRYPOINT ["/muster"]
