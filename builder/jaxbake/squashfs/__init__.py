"""An image as one file for a cluster: a SIF for Apptainer, a squashfs for Enroot and Pyxis."""
