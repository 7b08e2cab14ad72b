# Gives the worker the host's GPUs: docker compose -f compose.yaml -f compose.cuda.yaml up -d
services:
  worker:
    image: soffit:cuda
    build: { target: cuda }
    environment:
      SOFFIT_DEVICE: cuda  # So that a missing driver is an error, and not a slow night.
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }
