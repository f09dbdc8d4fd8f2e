"""Tables of typed cells: conversion from Python containers, and parsing of numbers and dates."""
