from accuracy_bot.cli import main

main()
