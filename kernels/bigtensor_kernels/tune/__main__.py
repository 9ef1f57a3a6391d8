from bigtensor_kernels.tune._command import main

raise SystemExit(main())
