name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
  packages: write
jobs:
  release:
    runs-on: ubuntu-24.04
    env:
      VERSION: ${{ github.ref_name }}
      # Repository variables: the registry's host, and the image's name in it without a tag.
      REGISTRY: ${{ vars.REGISTRY }}
      IMAGE: ${{ vars.IMAGE }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          # go.mod names the oldest release that builds Keelson, and not the one with the latest fixes.
          go-version: "1.26"
          check-latest: true
      - run: make test
      - run: make release VERSION="$VERSION" IMAGE="$IMAGE"
      - name: Push the image
        env:
          USERNAME: ${{ vars.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          skopeo login --username "$USERNAME" --password-stdin "$REGISTRY" <<<"$PASSWORD"
          skopeo copy --all "oci-archive:dist/control-plane-keelson/$VERSION/keelson-manager.oci.tar" "docker://$IMAGE:$VERSION"
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$VERSION" --draft --verify-tag --generate-notes "dist/control-plane-keelson/$VERSION"/*
