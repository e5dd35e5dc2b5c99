@echo off
rem This is mamip's command line. Without a command, as after a double-click, it opens the worklist.
if "%~1"=="" goto worklist
if not exist "%~dp0program\python.exe" goto worklist
"%~dp0program\python.exe" -I -B "%~dp0program\launcher.py" %*
exit /b %errorlevel%

:worklist
call "%~dp0Start mamip.cmd"
exit /b %errorlevel%
