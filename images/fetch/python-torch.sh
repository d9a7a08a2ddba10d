#!/bin/sh
export PIP_CONSTRAINT=/opt/jaxbake/constraints-torch.txt UV_CONSTRAINT=/opt/jaxbake/constraints-torch.txt
exec /opt/torch/bin/python "$@"
