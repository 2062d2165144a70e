# From the repository's root: docker build -f deploy/Dockerfile -t mammonode .
FROM python:3.11-slim-bookworm

# PyPI's torch includes CUDA, and runs on a CPU too. It is large, so it gets a layer of its own.
COPY constraints.txt /src/
RUN pip install --no-cache-dir --constraint /src/constraints.txt torch
COPY pyproject.toml README.md /src/
COPY mammography /src/mammography
COPY models /src/models
COPY node /src/node
COPY workers /src/workers
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[postgresql]' && rm -r /src \
    && useradd --system --uid 10001 --create-home --home-dir /var/lib/mammonode mammonode \
    && chmod 700 /var/lib/mammonode

USER mammonode
WORKDIR /var/lib/mammonode
VOLUME /var/lib/mammonode
EXPOSE 11112
CMD ["python", "-m", "node", "--config", "/etc/mammonode/config.yaml"]
