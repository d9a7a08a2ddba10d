#!/bin/sh
exec /opt/python/bin/python /opt/jaxbake/verify "$@"
