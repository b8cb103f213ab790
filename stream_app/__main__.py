from stream_app.commands import main

main()
