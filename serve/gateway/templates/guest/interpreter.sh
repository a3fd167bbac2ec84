# shellcheck shell=sh
# The libraries of the template `code-interpreter-v1`. pip leaves alone those that the image has.

pip install --disable-pip-version-check --no-cache-dir --progress-bar off --only-binary :all: \
	'ipykernel>=6.29,<8' 'jupyter_client>=8.6,<9' matplotlib numpy pandas pillow
