# One image for every node. From the repository's root:
#   docker build -f cluster/Dockerfile -t registry.example.com/protox-ray:0.3.0 .
# torch brings its own CUDA libraries, so a GPU node needs only NVIDIA's driver and container toolkit.
FROM rayproject/ray:2.61.0-py311

WORKDIR /home/ray/protox-ray
COPY --chown=ray pyproject.toml README.md LICENSE ./
COPY --chown=ray protox_ray protox_ray
# The head starts AWS machines with boto3.
RUN pip install --no-cache-dir '.[all]' 'ray==2.61.0' boto3
COPY --chown=ray jobs jobs
