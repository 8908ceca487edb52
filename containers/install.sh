#!/bin/sh
# Installs neurolatent from the sources around this script into /opt/neurolatent, for both images.
#   TORCH         cpu or cuda
#   TORCH_INDEX   the package index that has torch's CPU build
set -eu
cd "$(dirname "$0")/.."

python3 -m venv /opt/neurolatent
install() {
    /opt/neurolatent/bin/pip install --no-cache-dir --constraint requirements.txt "$@"
}

case "${TORCH:-cpu}" in
    cpu) install --no-deps --index-url "${TORCH_INDEX:-https://download.pytorch.org/whl/cpu}" torch ;;
    cuda) ;; # The default build on Linux is the CUDA one.
    *) echo "TORCH must be cpu or cuda, not $TORCH." >&2; exit 64 ;;
esac
install .

# Headers and the libraries' own tests, which nothing uses at run time.
cd /opt/neurolatent/lib/python*/site-packages
rm -rf torch/include torch/test
find pandas scipy sklearn sympy networkx nilearn nibabel matplotlib -type d -name tests -prune -exec rm -rf {} +
