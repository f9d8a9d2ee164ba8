"""Reads a task's rows from files, folders and hub ids."""
