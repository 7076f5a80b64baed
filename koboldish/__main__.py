from koboldish.main import main

raise SystemExit(main())
