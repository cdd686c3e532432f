from pusula_jobs.cli import main

main()
