from diffprobe.cli import program

program()
