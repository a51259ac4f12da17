function [link, outcome] = calibrate(link, H, varargin)
%CALIBRATE Have the BS learn its radio, which takes seconds.
%   [LINK, OUTCOME] = tap.calibrate(LINK, H) takes the noisy channels of a few dozen UEs, subcarrier x ue x rx x port.
%   tap.calibrate(LINK, [], 'simulation', ID, 'cell', NAME) takes the newest reports of that cell's named UEs instead.
%
%   OUTCOME has the fields changed, saving (the share of bits saved on UEs that were held out), ues and summary. If
%   nothing changed, LINK is as it was. LINK.saved holds the file that tap.configure takes as 'calibration'.
    [body, options] = deal(uint8([]), {});
    if ~isempty(H)
        [body, options] = tap.internal.samples(link, H, 'ue');
    end
    [saved, header] = tap.internal.post(link, link.bs, 'calibrate', [options, varargin], body);
    outcome = struct('changed', header('changed'), 'saving', header('saving'), 'ues', header('ues'), ...
                     'summary', header('summary'));
    if outcome.changed
        link = tap.internal.calibrated(link, saved);
    elseif nargout < 2
        warning('tap:unchanged', '%s', outcome.summary);
    end
end
