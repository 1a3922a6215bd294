// Packs a self-contained application into one file. Usage: Bundle HOST OUTPUT-DIRECTORY
using System;
using System.IO;
using System.Linq;
using Microsoft.NET.HostModel.Bundle;

var files = Directory.GetFiles(Path.GetDirectoryName(args[0]))
    .Select(path => new FileSpec(path, Path.GetFileName(path)));
new Bundler(Path.GetFileName(args[0]), args[1], targetFrameworkVersion: Environment.Version)
    .GenerateBundle(files.ToList());
