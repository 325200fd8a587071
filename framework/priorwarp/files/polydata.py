"""Between VTK's data sets and arrays, and VTK's messages as text."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkPoints, vtkStringArray, vtkStringOutputWindow
from vtkmodules.vtkCommonDataModel import VTK_LINE, VTK_TETRA, VTK_TRIANGLE, vtkCellArray, vtkPolyData
from vtkmodules.vtkCommonDataModel import vtkUnstructuredGrid as vtkGrid

_CORNERS = {VTK_LINE: 2, VTK_TRIANGLE: 3, VTK_TETRA: 4}


@contextlib.contextmanager
def messages() -> Iterator[Callable[[], str]]:
    """VTK raises nothing, and prints its errors. Yields a function that gives the first of them instead, or ""."""
    earlier, window = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
    verbosity = vtkLogger.GetCurrentVerbosityCutoff()
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    vtkOutputWindow.SetInstance(window)
    try:
        # A message is a line of VTK's own source, then the object's address and the cause.
        yield lambda: "".join(window.GetOutput().strip().splitlines()[1:2]).split("): ", 1)[-1].strip(" .")
    finally:
        vtkOutputWindow.SetInstance(earlier)
        vtkLogger.SetStderrVerbosity(verbosity)


def _windows(cells: Any, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every run of `size` consecutive vertices within a cell, its place in that cell, and the cell's first vertex."""
    offsets, vertices = vtk_to_numpy(cells.GetOffsetsArray()), vtk_to_numpy(cells.GetConnectivityArray())
    counts = np.maximum(np.diff(offsets) - size + 1, 0)
    starts = np.repeat(offsets[:-1], counts)
    places = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return vertices[(starts + places)[:, None] + np.arange(size)], places, vertices[starts]


def to_arrays(data: Any) -> tuple[np.ndarray, np.ndarray]:
    """Points and cells. Polygons become fans, since VTK's own cuts follow the geometry and so differ by subject."""
    if not isinstance(data, vtkPolyData | vtkGrid) or not data.GetNumberOfPoints():
        raise ValueError("it holds no vertices")
    points = vtk_to_numpy(data.GetPoints().GetData()).astype(float)
    if isinstance(data, vtkGrid):
        types = {data.GetCellType(cell) for cell in range(data.GetNumberOfCells())}
        if len(types) != 1 or not types <= set(_CORNERS):
            raise ValueError("its cells are not all segments, all triangles or all tetrahedra")
        return points, _windows(data.GetCells(), _CORNERS[types.pop()])[0]
    fans, _, first = _windows(data.GetPolys(), 3)
    fans[:, 0] = first
    strips, places, _ = _windows(data.GetStrips(), 3)
    strips[places % 2 == 1] = strips[places % 2 == 1][:, [1, 0, 2]]
    triangles = np.vstack([fans, strips])
    return points, triangles if len(triangles) else _windows(data.GetLines(), 2)[0]


def from_arrays(points: np.ndarray, cells: np.ndarray, values: Mapping[str, np.ndarray]) -> Any:
    """The first of `values` becomes the active scalars, by which viewers colour."""
    corners = cells.shape[1]
    data, vertices, joined = vtkGrid() if corners == 4 else vtkPolyData(), vtkPoints(), vtkCellArray()
    vertices.SetData(numpy_to_vtk(points, deep=True))
    data.SetPoints(vertices)
    # Viewers show no point that belongs to no cell.
    members = cells.ravel() if corners else np.arange(len(points))
    joined.SetData(corners or 1, numpy_to_vtkIdTypeArray(members, deep=True))
    if isinstance(data, vtkGrid):
        data.SetCells(VTK_TETRA, joined)
    else:
        {0: data.SetVerts, 2: data.SetLines, 3: data.SetPolys}[corners](joined)
    for place, (name, numbers) in enumerate(values.items()):
        array = numpy_to_vtk(numbers, deep=True)
        array.SetName(name)
        (data.GetPointData().AddArray if place else data.GetPointData().SetScalars)(array)
    return data


def mark(data: Any, frame: str) -> None:
    """Name the frame as Slicer does in a .vtp, which has no title."""
    marker = vtkStringArray()
    marker.SetName("SPACE")
    marker.InsertNextValue(frame)
    data.GetFieldData().AddArray(marker)


def marked_frame(data: Any) -> str | None:
    marker = data.GetFieldData().GetAbstractArray("SPACE")
    return marker.GetValue(0) if isinstance(marker, vtkStringArray) and marker.GetNumberOfValues() else None
