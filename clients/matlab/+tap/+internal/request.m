function [body, header] = request(link, service, method, options, body)
%REQUEST Send bytes to a service and return its bytes. HEADER(NAME) is the value of its Tap-NAME header.
%   It runs curl, because Octave's webwrite cannot send bytes. SYSTEM goes through the user's own shell, so the command
%   is plain words, and all that goes in or comes out is in files.
    folder = privateFolder();
    cleanup = onCleanup(@() remove(folder));
    file = @(name) fullfile(folder, name);
    settings = {'stderr', file('errors'), 'url', [char(service) '/v1/' method '?' query(options)], ...
                'data-binary', ['@' file('request')], 'dump-header', file('headers'), 'output', file('response'), ...
                'header', 'Content-Type: application/octet-stream', 'header', 'Expect:', ...
                'noproxy', 'localhost,127.0.0.1', 'oauth2-bearer', link.token, ...
                'cacert', link.ca, 'cert', link.cert, 'key', link.key};
    settings = reshape(cellfun(@char, settings, 'UniformOutput', false), 2, []);
    settings = settings(:, ~cellfun(@isempty, settings(2, :)));
    settings(2, :) = strrep(regexprep(settings(2, :), '(["\\])', '\\$1'), newline, '\n');
    write(file('settings'), sprintf('%s = "%s"\n', settings{:}));
    write(file('request'), body);

    curl = 'curl --disable --silent --show-error --globoff --config ';
    if isunix
        command = ['env -u LD_LIBRARY_PATH ' curl file('settings')];  % MATLAB's own libcurl breaks the system's curl
    else
        command = [curl '"' file('settings') '"'];
    end
    [~, printed] = system(command);
    if ~isfile(file('errors'))
        error('tap:unavailable', 'Cannot run curl, which must be on the path: %s', printed);
    end
    problem = strtrim(fileread(file('errors')));
    if ~isempty(problem)
        error('tap:unavailable', 'Cannot reach %s: %s', service, problem);
    end
    headers = fileread(file('headers'));
    statuses = regexp(headers, '^HTTP/\S+ (\d+)', 'tokens', 'lineanchors');  % a proxy's own comes first
    if ~strcmp(statuses{end}{1}, '200')
        refuse(service, statuses{end}{1}, file('response'));
    end
    body = tap.internal.read(file('response'));
    header = @(name) jsondecode(char(regexpi(headers, ['tap-' name ': ([^\r\n]*)'], 'tokens', 'once')));
end

function folder = privateFolder()
%PRIVATEFOLDER A new folder that only its owner can read, whose name no Unix shell treats specially.
    folder = tempname;
    if isunix && ~isempty(regexp(folder, '[^A-Za-z0-9_/.-]', 'once'))
        folder = tempname('/tmp');
    end
    if isunix
        [~, ~] = system(['env mkdir -m 700 ' folder]);
    else
        mkdir(folder);
    end
end

function refuse(service, status, response)
    try
        refusal = jsondecode(fileread(response));
        [reason, message] = deal(refusal.reason, refusal.message);
    catch
        [reason, message] = deal('unavailable', sprintf('%s is no TAP service: it answered %s', service, status));
    end
    error(['tap:' reason], '%s', message);
end

function text = query(pairs)
%QUERY Name-value pairs as a query string. Of a repeated name, the service takes the last value.
    for index = 1:numel(pairs)
        value = pairs{index};
        if isnumeric(value) || islogical(value)
            value = sprintf('%.17g,', value);
            pairs{index} = strrep(value(1:end - 1), '+', '');
        else
            pairs{index} = sprintf('%%%02X', unicode2native(char(value), 'UTF-8'));
        end
    end
    text = sprintf('%s=%s&', pairs{:});
end

function write(name, bytes)
    file = fopen(name, 'w');
    fwrite(file, bytes);
    fclose(file);
end

function remove(folder)
    delete(fullfile(folder, '*'));
    rmdir(folder);
end
