# From the repository's root: docker build -f deploy/Dockerfile -t mamip .
# It runs the node. compose.yaml also runs the worklist from it.
FROM python:3.11-slim
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir /source && rm -r /source \
    && useradd --system mamip && install -d -o mamip -m 750 /var/lib/mamip
USER mamip
ENV NUMBA_CACHE_DIR=/var/lib/mamip/.kernels
VOLUME /var/lib/mamip
EXPOSE 11112 8443
ENTRYPOINT ["mamip"]
CMD ["serve", "--config", "/etc/mamip/node.toml"]
