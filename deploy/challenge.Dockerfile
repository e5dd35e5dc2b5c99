# An algorithm for grand-challenge.org. From the repository's root:
#   docker build -f deploy/challenge.Dockerfile -t entry .
# For a model of your own, add --build-arg MODEL=its/folder, and if it needs PyTorch, --build-arg EXTRAS=itk,train
FROM python:3.11-slim
ARG MODEL=src/mamip/bundled
ARG EXTRAS=itk
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
COPY ${MODEL} /opt/model
RUN pip install --no-cache-dir "/source[${EXTRAS}]" && rm -r /source && useradd --system --create-home entry
USER entry
ENTRYPOINT ["mamip", "challenge", "--model", "/opt/model"]
