#!/bin/sh
# Stands in for a C compiler and its archiver during a type check, and leaves empty files where they would write.
for argument; do
    case $argument in
        -out:*) : > "${argument#-out:}" ;;
        *.a) : > "$argument" ;;
    esac
done
