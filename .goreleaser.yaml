# goreleaser release --snapshot --clean builds every archive into dist/, and publishes nothing.
version: 2
project_name: tarry

builds:
  - main: ./cmd/tarry
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    wrap_in_directory: true
    files:
      - README.md
      - docs
      - configs/*.{yaml,json}
      - configs/helm
      - configs/monitoring

checksum:
  name_template: checksums.txt

release:
  github: {owner: tarry, name: tarry}
  draft: true
