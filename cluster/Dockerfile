# The image of cluster/kuberay.yaml. From the root of the checkout:
#   docker build --file cluster/Dockerfile --tag registry.example.com/raydg:latest .
# torch brings its CUDA libraries, and the node its driver.
FROM python:3.11-slim

# wget is for KubeRay's health checks, and g++ for train.compile.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ wget \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /opt/raydg/
COPY raydg /opt/raydg/raydg
COPY search_spaces /opt/raydg/search_spaces
RUN pip install --no-cache-dir /opt/raydg 'ray==2.61.0'

ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the node's driver under /usr/local/nvidia, and leaves it to the image to look there.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
RUN useradd --create-home --uid 1000 raydg
USER 1000
WORKDIR /home/raydg
