from priorwarp.cli import main

main()
