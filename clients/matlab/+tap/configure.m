function link = configure(subcarriers, spacingHz, panel, varargin)
%CONFIGURE What the UE and the BS agree on, and where they are.
%   LINK = tap.configure(SUBCARRIERS, SPACINGHZ, [ROWS COLUMNS POLARISATIONS])
%   SUBCARRIERS is a count, or increasing integer indices. The panel's size and the order of its ports are
%   5G Toolbox's: down a column first, then across, then polarisation. For several panels, whose index is slowest,
%   add their rows and columns: [ROWS COLUMNS POLARISATIONS PANELROWS PANELCOLUMNS].
%
%   Name-value pairs:
%     'rx'     UE antennas (1)
%     'calibration'  a saved link's file, whose calibration to use. The BS must be running
%     'ue'     the UE service's URL ('http://127.0.0.1:8101')
%     'bs'     the BS service's URL ('http://127.0.0.1:8102')
%     'token'  their bearer token, if they have one
%     'ca', 'cert', 'key'  PEM files, for TLS and mutual TLS
    parser = inputParser;
    parser.addParameter('rx', 1);
    parser.addParameter('ue', 'http://127.0.0.1:8101');
    parser.addParameter('bs', 'http://127.0.0.1:8102');
    for name = {'calibration', 'token', 'ca', 'cert', 'key'}
        parser.addParameter(name{1}, '');
    end
    parser.parse(varargin{:});
    link = parser.Results;
    validateattributes(panel, {'numeric'}, {'positive', 'integer'}, 'tap.configure', 'the panel');
    if numel(panel) ~= 3 && numel(panel) ~= 5
        error('tap:invalid_argument', 'The panel needs 3 numbers, or 5 for several panels, not %d', numel(panel));
    end

    grid = 'subcarriers';
    link.subcarriers = subcarriers;
    if ~isscalar(subcarriers)
        grid = 'indices';
        link.subcarriers = numel(subcarriers);
    end
    link.ports = prod(panel);
    % TAP's ports run along its rows first. Describing the panel turned on its side leaves them in the toolbox's order.
    link.query = {grid, subcarriers, 'spacing_hz', spacingHz, 'rx', link.rx, ...
                  'rows', panel(2), 'cols', panel(1), 'pols', panel(3), 'panels', prod(panel(4:end))};
    [link.calibration, link.saved] = deal({}, uint8([]));
    if ~isempty(parser.Results.calibration)
        link = tap.internal.calibrated(link, tap.internal.read(parser.Results.calibration));
    end
end
