import subprocess
import sys


def test_importing_the_chapter_does_not_load_tensorflow():
    script = "import sys, deepmom.tuning; assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
