"""Read, check, expand and select the matrix."""

from jaxbake.matrix.cell import AUTO, BOOTSTRAP, Cell, format_entry
from jaxbake.matrix.load import Matrix, load_matrix
from jaxbake.matrix.models import Runner, matrix_schema
from jaxbake.matrix.selection import Selectors, select
from jaxbake.matrix.text import is_requirements_file
from jaxbake.matrix.versions import specifier
