function example(varargin)
%EXAMPLE Feed back a two-path channel, and precode from the report.
%   Start `tap-csi ue` and `tap-csi bs` first. Name-value pairs, such as their URLs, go to tap.configure.
    link = tap.configure(52, 360e3, [2 4 2], 'rx', 2, varargin{:});
    frequencies = (0:51)' * 360e3;
    [v, h, p] = ndgrid(0:1, 0:3, 0:1);
    ray = @(delay, up, across, rx) exp(-2i * pi * frequencies * delay) .* reshape(rx, 1, 1, 2) ...
        .* reshape(exp(1i * (pi * (v * up + h * across) + p)), 1, 1, 1, []);
    H = ray(80e-9, 0.1, 0.4, [1 1i]) + 0.5 * ray(310e-9, -0.2, -0.6, [1 -1]);  % subcarrier x time x rx x port

    report = tap.encode(link, H, 'target_nmse_db', -25);
    rebuilt = tap.decode(link, report);
    carrier = struct('NStartGrid', 0, 'NSizeGrid', 52);  % or an nrCarrierConfig
    [W, layers] = tap.precode(link, report, 'carrier', carrier, 'prgSize', 4, 'noise_var', 0.1);

    nmseDb = 20 * log10(norm(rebuilt(:) - H(:)) / norm(H(:)));
    fprintf('%d bits, NMSE %.1f dB, %d layers on %d PRGs\n', report.bits, nmseDb, layers, size(W, 3));
end
