"""run_greedy.py FIXED MOVING FIELD METRIC [MASK]: greedy at its usual settings, affine and then deformable.

The last line printed is the seconds within those two calls. Start-up and writing the whole field are not counted.
"""

import os
import sys
import time
from pathlib import Path

from picsl_greedy import Greedy3D

fixed, moving, field, metric, *mask = sys.argv[1:]
affine, deformation = Path(field).with_name("affine.mat"), Path(field).with_name("deformation.nii")
machine = f"-threads {len(os.sched_getaffinity(0))} -float -V 0"
images = f"{machine} -i {fixed} {moving} -m {metric} " + "".join(f"-gm {path}" for path in mask)

start = time.perf_counter()
Greedy3D().execute(f"{images} -a -ia-image-centers -n 100x50x0 -o {affine}")
Greedy3D().execute(f"{images} -it {affine} -n 100x50x10 -o {deformation}")
seconds = time.perf_counter() - start
Greedy3D().execute(f"{machine} -rf {fixed} -r {deformation} {affine} -rc {field}")
print(seconds)
