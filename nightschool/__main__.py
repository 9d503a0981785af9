from nightschool.cli import main

raise SystemExit(main())
