@echo off
title mamip
if not exist "%~dp0program\python.exe" goto zipped
echo mamip is starting. The worklist will open in your browser.
"%~dp0program\python.exe" -I -B "%~dp0program\launcher.py" start
if %errorlevel% equ 0 exit /b 0
echo.
echo mamip has stopped. The lines above say why. Your saved results are not affected.
pause
exit /b 1

:zipped
echo mamip cannot start from inside the zip, or before the unzipping has finished.
echo.
echo   1. Right-click the zip, and choose "Extract All".
echo   2. Wait until that has finished.
echo   3. In the new folder, double-click "Start mamip".
echo.
pause
exit /b 1
