from onnxkit._cli import main

main(prog_name="onnxkit")
