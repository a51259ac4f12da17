function bytes = read(name)
%READ A file's bytes.
    [file, problem] = fopen(name);
    if file < 0
        error('tap:invalid_argument', 'Cannot read %s: %s', name, problem);
    end
    bytes = fread(file, Inf, '*uint8');
    fclose(file);
end
